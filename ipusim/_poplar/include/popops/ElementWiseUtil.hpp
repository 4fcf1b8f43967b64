#pragma once
#include <popops/ElementWise.hpp>
