// Declares the graph. Each member is one call of `ipusim/_poplar/graphs.py` or `vertices.py`.
#pragma once

#include <poplar/Device.hpp>
#include <poplar/Program.hpp>

namespace poplar {

enum class CodeletFileType { PreprocessedAsmSource, AsmSource, CSource, CppSource, Object, Auto };
enum class SerializationFormat { Binary, JSON };
// A clone has its tensor's order and no aliases, which both of these allow.
enum class TensorCloneMethod { PRESERVE_ORDER_UNLESS_ALIASES, CREATE_NEW_ORDER };
enum class VariableMappingMethod { NONE, LINEAR };

struct replication_factor {
    explicit replication_factor(unsigned value) : value(value) {}
    unsigned value;
};

class Graph : public detail::Remote {
    using Shape = ArrayRef<std::size_t>;
    using Name = DebugContext;

  public:
    using TileToTensorMapping = std::vector<std::vector<Interval>>;

    // Pairs a field's name with what `connect` takes.
    class ConnectionDesc {
      public:
        ConnectionDesc(const std::string &field, const Tensor &tensor) {
            keep(field, {tensor}, false);
        }
        ConnectionDesc(const std::string &field, ArrayRef<Tensor> rows) { keep(field, rows, true); }
        template <class Value, class = detail::IfNumber<Value>>
        ConnectionDesc(const std::string &field, Value value) {
            encoded_.putList(field, value);
        }

      private:
        friend class Graph;
        void keep(const std::string &field, ArrayRef<Tensor> tensors, bool isList) {
            alive_.assign(tensors.begin(), tensors.end());
            isList ? encoded_.putList(field, tensors) : encoded_.putList(field, tensors[0]);
        }
        std::vector<Tensor> alive_;
        detail::Message encoded_;
    };

    Graph() = default;
    Graph(const Target &target, replication_factor replicas = replication_factor(1))
        : Graph(detail::make<true>("Graph", target, replicas.value), target) {}
    Graph(const Device &device, replication_factor replicas = replication_factor(1))
        : Graph(device.getTarget(), replicas) {}
    Graph(Graph &&) = default;
    Graph &operator=(Graph &&) = default;

    const Target &getTarget() const { return target_; }
    unsigned getReplicationFactor() const {
        return static_cast<unsigned>(detail::numbers("Graph.getReplicationFactor", *this)[0]);
    }
    Graph createVirtualGraph(unsigned tilesPerIPU) { return part(tilesPerIPU); }
    Graph createVirtualGraph(unsigned lower, unsigned upper) { return part(lower, upper); }
    Graph createVirtualGraph(const std::vector<unsigned> &tilesOnEachIPU) {
        return part(tilesOnEachIPU);
    }
    Graph createReplicatedGraph(unsigned replicas) {
        return Graph(detail::make<true>("Graph.createReplicatedGraph", *this, replicas), target_);
    }
    Tensor getNonReplicatedTensor(const Tensor &tensor) const {
        return Tensor(detail::make("Graph.getNonReplicatedTensor", *this, tensor));
    }

    // A file's name gives its type.
    bool addCodelets(const std::string &file, CodeletFileType = CodeletFileType::Auto,
                     const std::string &flags = "", const std::string & /* target */ = "") {
        return addCodelets({file}, flags);
    }
    bool addCodelets(const std::string &file, const std::string &flags) {
        return addCodelets({file}, flags);
    }
    bool addCodelets(std::initializer_list<std::string> files, const std::string &flags = "") {
        return addCodelets(ArrayRef<std::string>(files), flags);
    }
    bool addCodelets(ArrayRef<std::string> files, const std::string &flags = "") {
        detail::shareSurroundings();
        return detail::numbers("Graph.addCodelets", *this, files, flags, nullptr)[0];
    }
    void addCodelets(std::stringstream &source, const std::string &flags = "") {
        detail::shareSurroundings();
        detail::call("Graph.addCodelets", *this, ArrayRef<std::string>(), flags, source.str());
    }
    bool hasCodelet(const std::string &name) const {
        return detail::numbers("Graph.hasCodelet", *this, name)[0];
    }

    Tensor addVariable(const Type &type, Shape shape, const Name &name = {}) {
        return Tensor(detail::make("Graph.addVariable", *this, type, shape, name));
    }
    Tensor addVariable(const Type &type, Shape shape, VariableMappingMethod method,
                       const Name &name = {}) {
        const Tensor variable = addVariable(type, shape, name);
        if (method == VariableMappingMethod::LINEAR) {
            detail::post("ops.map_tensor_linearly", *this, variable);
        }
        return variable;
    }
    Tensor clone(const Tensor &tensor, const Name &name = {}, TensorCloneMethod = {}) {
        return Tensor(detail::make("Graph.clone", *this, tensor, nullptr, name));
    }
    Tensor clone(const Type &type, const Tensor &tensor, const Name &name = {},
                 TensorCloneMethod = {}) {
        return Tensor(detail::make("Graph.clone", *this, tensor, type, name));
    }

    template <class Value, class = detail::IfNumber<Value>>
    Tensor addConstant(const Type &type, Shape shape, Value value, const Name &name = {}) {
        return Tensor(detail::make("Graph.addConstant", *this, type, shape, value, name));
    }
    template <class Value>
    Tensor addConstant(const Type &type, Shape shape, ArrayRef<Value> values,
                       const Name &name = {}) {
        return Tensor(detail::make("Graph.addConstant", *this, type, shape, array(values), name));
    }
    template <class Value>
    Tensor addConstant(const Type &type, Shape shape, std::initializer_list<Value> values,
                       const Name &name = {}) {
        return addConstant(type, shape, ArrayRef<Value>(values), name);
    }
    template <class Value>
    Tensor addConstant(const Type &type, Shape shape, const std::vector<Value> &values,
                       const Name &name = {}) {
        return addConstant(type, shape, ArrayRef<Value>(values), name);
    }
    // The pointer's type is deduced apart from Value, so that addConstant<unsigned>(..., 0) is a
    // number.
    template <class Value = void, class Element>
    Tensor addConstant(const Type &type, Shape shape, Element *values, const Name &name = {}) {
        const auto count = std::accumulate(shape.begin(), shape.end(), std::size_t{1},
                                           std::multiplies<std::size_t>());
        using Plain = typename std::remove_const<Element>::type;
        return addConstant(type, shape, ArrayRef<Plain>(values, count), name);
    }

    Tensor addReplicationIndexConstant(const Name &name = {}) {
        return Tensor(detail::make("Graph.addReplicationIndexConstant", *this, name));
    }

    void setTileMapping(const Tensor &tensor, unsigned tile) {
        detail::post("Graph.setTileMapping", *this, tensor, tile);
    }
    void setTileMapping(const Tensor &tensor, const TileToTensorMapping &mapping) {
        std::vector<std::size_t> rows;
        for (std::size_t tile = 0; tile < mapping.size(); tile++) {
            for (const Interval &each : mapping[tile]) {
                rows.insert(rows.end(), {tile, each.begin(), each.end()});
            }
        }
        detail::post("Graph.setTileIntervals", *this, tensor, array<std::size_t>(rows));
    }
    void setTileMapping(const VertexRef &vertex, unsigned tile) {
        detail::post("Graph.setVertexTile", *this, vertex, tile);
    }
    TileToTensorMapping getTileMapping(const Tensor &tensor, bool requireComplete = true) const {
        bool isComplete;
        return mappingOf(tensor, requireComplete, isComplete);
    }
    TileToTensorMapping getTileMapping(const Tensor &tensor, bool *isComplete) const {
        return mappingOf(tensor, false, *isComplete);
    }

    ComputeSet addComputeSet(const Name &name = {}) {
        return ComputeSet(detail::make("Graph.addComputeSet", *this, name));
    }
    VertexRef addVertex(const ComputeSet &computeSet, const std::string &codelet,
                        ArrayRef<ConnectionDesc> connections = {}) {
        std::vector<detail::Message> pairs;
        for (const ConnectionDesc &each : connections)
            pairs.push_back(each.encoded_);
        return VertexRef(detail::make("Graph.addVertex", *this, computeSet, codelet, pairs));
    }
    void connect(const FieldRef &field, const Tensor &tensor) { set(field, tensor); }
    void connect(const FieldRef &field, ArrayRef<Tensor> rows) { set(field, rows); }
    template <class Value, class = detail::IfNumber<Value>>
    void connect(const FieldRef &field, Value value) {
        set(field, value);
    }
    template <class Value, class = detail::IfNumber<Value>>
    void connect(const FieldRef &field, ArrayRef<Value> values) {
        set(field, array(values));
    }
    template <class Value, class = detail::IfNumber<Value>>
    void connect(const FieldRef &field, const std::vector<Value> &values) {
        set(field, array<Value>(values));
    }
    void setFieldSize(const FieldRef &field, std::size_t size) {
        detail::post("Graph.setFieldSize", field.vertex_, field.name_, size);
    }

    // `where` is a tensor, or a field of a vertex.
    template <class Value, class Where, class = detail::IfNumber<Value>>
    void setInitialValue(const Where &where, Value value) {
        set(where, value);
    }
    template <class Value, class Where>
    void setInitialValue(const Where &where, ArrayRef<Value> values) {
        set(where, array(values));
    }
    template <class Value, class Where>
    void setInitialValue(const Where &where, std::initializer_list<Value> values) {
        set(where, array<Value>(values));
    }
    template <class Value, class Where>
    void setInitialValue(const Where &where, const std::vector<Value> &values) {
        set(where, array<Value>(values));
    }

    // Vertices are executed, so their estimates have no use.
    void setPerfEstimate(const VertexRef &, std::uint64_t /* cycles */, std::uint64_t = 0) {}
    void setCycleEstimate(const VertexRef &, std::uint64_t /* cycles */) {}

    Function addFunction(const program::Program &body) {
        return Function(detail::make("Graph.addFunction", *this, body));
    }

    void createHostWrite(const std::string &name, const Tensor &tensor, bool = false) {
        detail::post("Graph.createHostWrite", *this, name, tensor);
    }
    void createHostRead(const std::string &name, const Tensor &tensor, bool = false) {
        detail::post("Graph.createHostRead", *this, name, tensor);
    }
    DataStream addHostToDeviceFIFO(const std::string &name, const Type &type, std::size_t size,
                                   ReplicatedStreamMode mode = ReplicatedStreamMode::REPLICATE,
                                   const OptionFlags &options = {}) {
        const bool broadcasts = mode == ReplicatedStreamMode::BROADCAST;
        auto made =
            detail::make("Graph.addHostToDeviceFIFO", *this, name, type, size, broadcasts, options);
        return DataStream(made, name, type, size);
    }
    DataStream addDeviceToHostFIFO(const std::string &name, const Type &type, std::size_t size,
                                   const OptionFlags &options = {}) {
        auto made = detail::make("Graph.addDeviceToHostFIFO", *this, name, type, size, options);
        return DataStream(made, name, type, size);
    }
    RemoteBuffer addRemoteBuffer(const std::string &name, const Type &type, std::size_t size,
                                 std::size_t repeats = 1, bool = false, bool = false) {
        auto made = detail::make("Graph.addRemoteBuffer", *this, name, type, size, repeats);
        return RemoteBuffer(made, name, type, size);
    }

    void serialize(std::ostream &out, SerializationFormat) const {
        out << detail::call("Graph.serialize", *this);
    }
    void outputVertexGraph(std::ostream &out, ArrayRef<program::Program> = {}) const {
        out << detail::call("Graph.dot", *this, true);
    }
    void outputComputeGraph(std::ostream &out, ArrayRef<program::Program> = {}) const {
        out << detail::call("Graph.dot", *this, false);
    }

  private:
    Graph(detail::Handle graph, const Target &whole)
        : Remote(graph), target_(detail::make("Graph.getTarget", graph), whole.getTargetType()) {}

    template <class... Tiles> Graph part(const Tiles &...tiles) {
        return Graph(detail::make<true>("Graph.createVirtualGraph", *this, tiles...), target_);
    }
    template <class Value> static detail::Array array(ArrayRef<Value> values) {
        return detail::arrayOf(values.data(), values.size());
    }
    template <class Value> void set(const FieldRef &field, const Value &value) {
        detail::post("Graph.connect", field.vertex_, field.name_, field.index_, value);
    }
    template <class Value> void set(const Tensor &tensor, const Value &value) {
        detail::post("Graph.setInitialValue", *this, tensor, value);
    }
    TileToTensorMapping mappingOf(const Tensor &tensor, bool mustBeComplete,
                                  bool &isComplete) const {
        const auto rows = detail::numbers("Graph.getTileMapping", *this, tensor, mustBeComplete);
        TileToTensorMapping mapping(target_.getNumTiles());
        isComplete = true;
        for (std::size_t at = 0; at < rows.size(); at += 3) {
            if (rows[at] < 0) {
                isComplete = false;
            } else {
                mapping[static_cast<std::size_t>(rows[at])].emplace_back(rows[at + 1],
                                                                         rows[at + 2]);
            }
        }
        return mapping;
    }

    Target target_;
};

} // namespace poplar
