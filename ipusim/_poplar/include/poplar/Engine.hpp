// Declares the engine. Each member is one call of `ipusim/_poplar/engines.py`.
#pragma once

#include <poplar/Graph.hpp>
#include <poplar/StreamCallback.hpp>

namespace poplar {

using ProgressFunc = std::function<void(int, int)>;

class Executable : public detail::Remote {
  public:
    using Remote::Remote;
    Executable() = default;
    Executable(Executable &&) = default;
    Executable &operator=(Executable &&) = default;

    // These two throw. They exist because programs name them on paths that are seldom taken.
    void serialize(std::ostream &) const { detail::call("Executable.serialize"); }
    static Executable deserialize(std::istream &) {
        return Executable(detail::make<true>("Executable.serialize"));
    }
};

inline Executable compileGraph(const Graph &graph, ArrayRef<program::Program> programs,
                               const OptionFlags &options = {}, ProgressFunc progress = {},
                               const DebugContext & = {}) {
    if (progress)
        progress(0, 100);
    detail::shareSurroundings();
    Executable executable(detail::make<true>("compileGraph", graph, programs, options));
    if (progress)
        progress(100, 100);
    return executable;
}

class Engine : public detail::Remote {
  public:
    using ProgressFunc = poplar::ProgressFunc;

    Engine(const Graph &graph, ArrayRef<program::Program> programs, const OptionFlags &options = {},
           ProgressFunc progress = {}, const DebugContext & = {})
        : Engine(compileGraph(graph, programs, options, progress)) {}
    Engine(const Graph &graph, const program::Program &program, const OptionFlags &options = {},
           ProgressFunc progress = {}, const DebugContext & = {})
        : Engine(compileGraph(graph, {program}, options, progress)) {}
    Engine(Executable &&executable, const OptionFlags &options = {})
        : Remote(static_cast<Remote &&>(executable)) {
        detail::call("Engine", *this, options);
    }
    Engine(Engine &&) = default;
    Engine &operator=(Engine &&) = default;

    void load(const Device &device) { detail::call("Engine.load", *this, device.getTarget()); }
    void run(unsigned program = 0, const std::string & /* debugName */ = "") {
        detail::call("Engine.run", *this, program);
    }
    void loadAndRun(const Device &device, unsigned program = 0) {
        load(device);
        run(program);
    }

    void writeTensor(const std::string &name, const void *begin, const void *end = nullptr) {
        detail::call("Engine.writeTensor", *this, name, begin, end);
    }
    template <class Value> void writeTensor(const std::string &name, ArrayRef<Value> values) {
        writeTensor(name, values.begin(), values.end());
    }
    template <class Value>
    void writeTensor(const std::string &name, const std::vector<Value> &values) {
        writeTensor(name, values.data(), values.data() + values.size());
    }
    void readTensor(const std::string &name, void *begin, void *end = nullptr) {
        detail::call("Engine.readTensor", *this, name, begin, end);
    }
    template <class Value> void readTensor(const std::string &name, std::vector<Value> &values) {
        readTensor(name, values.data(), values.data() + values.size());
    }

    void connectStream(const std::string &name, void *begin, void *end = nullptr) {
        detail::call("Engine.connectStream", *this, name, begin, end);
    }
    void connectStream(const DataStream &stream, void *begin, void *end = nullptr) {
        connectStream(stream.handle(), begin, end);
    }
    template <class Value> void connectStream(const std::string &name, std::vector<Value> &buffer) {
        connectStream(name, buffer.data(), buffer.data() + buffer.size());
    }
    void connectStreamToCallback(const std::string &name, StreamCallbackHandle callback) {
        connect(name, kEveryReplica, callback.callback_);
    }
    void connectStreamToCallback(const std::string &name, unsigned replica,
                                 StreamCallbackHandle callback) {
        connect(name, replica, callback.callback_);
    }
    void connectStreamToCallback(const DataStream &stream, StreamCallbackHandle callback) {
        connect(stream.handle(), kEveryReplica, callback.callback_);
    }

    void copyToRemoteBuffer(const void *from, const std::string &name, std::uint64_t index,
                            unsigned replica = 0) {
        detail::call("Engine.copyToRemoteBuffer", *this, name, from, index, replica);
    }
    void copyFromRemoteBuffer(const std::string &name, void *to, std::uint64_t index,
                              unsigned replica = 0) {
        detail::call("Engine.copyFromRemoteBuffer", *this, name, to, index, replica);
    }

    void enableExecutionProfiling() { detail::call("Engine.setProfiling", *this, true); }
    void disableExecutionProfiling() { detail::call("Engine.setProfiling", *this, false); }
    void resetExecutionProfile() { detail::call("Engine.resetExecutionProfile", *this); }
    void printProfileSummary(std::ostream &out, const OptionFlags &options = {}) {
        out << detail::call("Engine.printProfileSummary", *this, options);
    }

  private:
    enum { kEveryReplica = -1 };
    enum Purpose : std::uint64_t { kFetch, kPrefetch, kComplete };

    // A callback works on `data`, which the simulator reads or writes.
    struct Port {
        std::vector<char> data;
        detail::Hook hook;
    };

    void connect(const std::string &name, std::int64_t replica,
                 std::shared_ptr<StreamCallback> callback) {
        std::unique_ptr<Port> port(new Port);
        const std::int64_t size = detail::numbers("Engine.transferBytes", *this, name)[0];
        port->data.resize(static_cast<std::size_t>(size));
        void *data = port->data.data();
        port->hook = [callback, data](std::uint64_t purpose) {
            if (purpose == kPrefetch)
                return callback->prefetch(data) == StreamCallback::Result::Success;
            purpose == kFetch ? callback->fetch(data) : callback->complete();
            return true;
        };
        detail::call("Engine.connectStreamToCallback", *this, name, replica, &port->hook, data);
        ports_[std::make_pair(name, replica)] = std::move(port);
    }

    std::map<std::pair<std::string, std::int64_t>, std::unique_ptr<Port>> ports_;
};

} // namespace poplar
