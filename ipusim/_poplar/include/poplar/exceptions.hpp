// Declares the errors that the simulator throws.
#pragma once

#include <stdexcept>
#include <string>

namespace poplar {

struct poplar_error : std::runtime_error {
    std::string type = "poplar_error";
    explicit poplar_error(const std::string &message) : std::runtime_error(message) {}
};

#define IPUSIM_ERROR(Name, Base)                                                                   \
    struct Name : Base {                                                                           \
        explicit Name(const std::string &message) : Base(message) { type = #Name; }                \
    }
IPUSIM_ERROR(index_error, poplar_error);
IPUSIM_ERROR(graph_program_compilation_error, poplar_error);
IPUSIM_ERROR(graph_memory_allocation_error, poplar_error);
IPUSIM_ERROR(runtime_error, poplar_error);
IPUSIM_ERROR(application_runtime_error, runtime_error);
#undef IPUSIM_ERROR

} // namespace poplar
