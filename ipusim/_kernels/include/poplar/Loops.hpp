// Stands in for the SDK header of this name.
#include <ipudef.h>
