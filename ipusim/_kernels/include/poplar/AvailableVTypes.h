// Stands in for the SDK header of this name. All four stand-ins give the same definitions.
#include "../ipusim/tile.h"
