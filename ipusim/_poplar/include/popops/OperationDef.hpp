#pragma once
#include <popops/Reduce.hpp>
