#pragma once
#include <poplar/GraphElements.hpp>
