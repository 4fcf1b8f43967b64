// Declares tensors, which are views of a graph's variables.
#pragma once

#include <ipusim/connection.hpp>

namespace poplar {

enum class UpsampleMethod { REPEAT };

class Tensor : public detail::Remote {
    using Sizes = ArrayRef<std::size_t>;

  public:
    using Remote::Remote;

    bool valid() const { return static_cast<bool>(handle_); }
    Type elementType() const {
        const auto &facts = detail::factsOf(*this);
        return detail::namedType(static_cast<char>(facts[kKind]),
                                 static_cast<std::size_t>(facts[kSize]));
    }
    std::size_t numElements() const {
        return static_cast<std::size_t>(detail::factsOf(*this)[kCount]);
    }
    unsigned rank() const { return static_cast<unsigned>(detail::factsOf(*this).size() - kShape); }
    std::vector<std::size_t> shape() const {
        const auto &facts = detail::factsOf(*this);
        return std::vector<std::size_t>(facts.begin() + kShape, facts.end());
    }
    std::size_t dim(unsigned axis) const {
        if (axis >= rank())
            detail::call("Tensor.slice", *this, 0, 0, axis); // This throws.
        return static_cast<std::size_t>(detail::factsOf(*this)[kShape + axis]);
    }
    std::string shapeToString() const { return detail::call("Tensor.shapeToString", *this); }
    bool isContiguous() const { return detail::numbers("Tensor.isContiguous", *this)[0]; }
    bool containsAliases() const { return detail::numbers("Tensor.containsAliases", *this)[0]; }
    bool containsConstant() const { return detail::numbers("Tensor.containsConstant", *this)[0]; }
    bool isParallelWriteable() const { return !containsAliases() && !containsConstant(); }

    Tensor operator[](std::size_t index) const { return view("Tensor.operator[]", index); }
    Tensor index(Sizes indices) const { return view("Tensor.index", indices); }
    Tensor slice(std::size_t begin, std::size_t end, unsigned axis = 0) const {
        return view("Tensor.slice", begin, end, axis);
    }
    Tensor slice(const Interval &region, unsigned axis = 0) const {
        return slice(region.begin(), region.end(), axis);
    }
    Tensor slice(Sizes begin, Sizes end) const { return view("Tensor.slice", begin, end); }
    std::vector<Tensor> slices(ArrayRef<Interval> regions, unsigned axis = 0) const {
        std::vector<Tensor> parts;
        for (const Interval &region : regions)
            parts.push_back(slice(region, axis));
        return parts;
    }
    Tensor flatten() const { return view("Tensor.flatten"); }
    Tensor flatten(unsigned begin, unsigned end) const {
        return view("Tensor.flatten", begin, end);
    }
    Tensor reshape(Sizes shape) const { return view("Tensor.reshape", shape); }
    Tensor reshapePartial(unsigned begin, unsigned end, Sizes lengths) const {
        return view("Tensor.reshapePartial", begin, end, lengths);
    }
    Tensor expand(Sizes axes) const { return view("Tensor.expand", axes); }
    Tensor squeeze(Sizes axes) const { return view("Tensor.squeeze", axes); }
    Tensor transpose() const { return dimShuffle({1, 0}); }
    Tensor dimShuffle(ArrayRef<unsigned> order) const { return view("Tensor.dimShuffle", order); }
    Tensor dimShufflePartial(ArrayRef<unsigned> from, ArrayRef<unsigned> to) const {
        return view("Tensor.dimShufflePartial", from, to);
    }
    Tensor dimRoll(unsigned from, unsigned to = 0) const { return dimShufflePartial({from}, {to}); }
    Tensor broadcast(unsigned count, unsigned axis) const {
        return view("Tensor.broadcast", count, axis);
    }
    Tensor subSample(unsigned stride, unsigned axis) const {
        return view("Tensor.subSample", stride, axis);
    }
    Tensor upsample(unsigned scale, unsigned axis, UpsampleMethod) const {
        return expand({axis + 1}).broadcast(scale, axis + 1).flatten(axis, axis + 2);
    }
    Tensor reverse(unsigned axis) const { return view("Tensor.subSample", -1, axis); }
    Tensor reinterpret(const Type &type) const { return view("Tensor.reinterpret", type); }

  private:
    enum Fact { kKind, kSize, kCount, kShape };

    template <class... Arguments>
    Tensor view(const char *name, const Arguments &...arguments) const {
        return Tensor(detail::make(name, *this, arguments...));
    }
};

inline Tensor concat(ArrayRef<Tensor> tensors, unsigned axis = 0) {
    return Tensor(detail::make("concat", tensors, axis));
}

inline Tensor concat(const Tensor &first, const Tensor &second, unsigned axis = 0) {
    return concat({first, second}, axis);
}

inline Tensor append(const Tensor &first, const Tensor &second, unsigned axis = 0) {
    return concat(first, second.expand({axis}), axis);
}

inline std::ostream &operator<<(std::ostream &out, const Tensor &tensor) {
    return out << detail::call("repr", tensor);
}

} // namespace poplar
