// Holds what the headers of PopLibs share.
#pragma once

#include <poplar/Graph.hpp>

// Most functions end with these parameters: where to add their steps, what to call them, and how.
#define IPUSIM_STEP ::poplar::program::Sequence &program, const ::poplar::DebugContext &name = {}
#define IPUSIM_OPTIONS const ::poplar::OptionFlags &options = {}

namespace poplar {
namespace detail {

// Takes a tensor or a number.
class Operand {
  public:
    Operand(const Tensor &tensor) : tensor_(tensor) { encoded.put(tensor); }
    template <class Value, class = IfNumber<Value>> Operand(Value value) { encoded.put(value); }

    Message encoded;

  private:
    Tensor tensor_;
};

template <class... Items> Message list(const Items &...items) {
    Message message;
    message.putList(items...);
    return message;
}

// Warns of each option. `library` is the namespace of the function that was given them.
inline void ignore(const char *library, const OptionFlags &options) {
    if (options.begin() != options.end())
        post("ignore", library, options);
}

// Calls a function that returns a tensor.
template <class... Arguments>
Tensor operate(const char *function, const Graph &graph, const Arguments &...arguments) {
    return Tensor(make(function, graph, arguments...));
}

// Calls a function that returns two.
template <class... Arguments>
std::pair<Tensor, Tensor> operatePair(const char *function, const Arguments &...arguments) {
    const Handle both = make(function, arguments...);
    return {Tensor(make("item", both, 0)), Tensor(make("item", both, 1))};
}

} // namespace detail
} // namespace poplar

namespace poputil {

struct poplibs_error : poplar::poplar_error {
    explicit poplibs_error(const std::string &message) : poplar_error(message) {
        type = "poplibs_error";
    }
};

} // namespace poputil
