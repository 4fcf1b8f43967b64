// Stands in for the SDK header of this name.
#include <poplar/Vertex.hpp>
