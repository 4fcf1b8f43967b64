// Stands in for the SDK header of this name.
#include <ipusim/fields.hpp>
