#pragma once
#include <ipusim/library.hpp>

namespace poputil {

inline void broadcastToMatch(poplar::Tensor &tensor, const std::vector<std::size_t> &shape) {
    tensor = poplar::Tensor(poplar::detail::make("poputil.broadcastTo", tensor, shape));
}

inline void broadcastToMatch(poplar::Tensor &a, poplar::Tensor &b) {
    const auto shape = poplar::detail::numbers("poputil.commonShape", a, b);
    broadcastToMatch(a, std::vector<std::size_t>(shape.begin(), shape.end()));
    broadcastToMatch(b, a.shape());
}

} // namespace poputil
