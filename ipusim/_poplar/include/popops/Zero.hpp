#pragma once
#include <popops/Fill.hpp>
