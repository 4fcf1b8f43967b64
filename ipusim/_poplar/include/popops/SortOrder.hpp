#pragma once
#include <popops/TopK.hpp>
