#pragma once
#include <ipusim/library.hpp>

namespace poputil {

// Spells an instance of a vertex template, such as Scale<float,true>.
template <class... Arguments>
std::string templateVertex(const std::string &name, const Arguments &...arguments) {
    std::ostringstream out;
    const char *before = "<";
    out << std::boolalpha << name;
    const int unused[] = {0, (out << before << arguments, before = ",", 0)...};
    static_cast<void>(unused);
    return out.str() + (sizeof...(arguments) ? ">" : "");
}

} // namespace poputil
