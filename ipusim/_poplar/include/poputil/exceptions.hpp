#pragma once
#include <ipusim/library.hpp>
