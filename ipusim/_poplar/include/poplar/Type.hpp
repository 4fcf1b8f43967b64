#pragma once
#include <ipusim/values.hpp>
