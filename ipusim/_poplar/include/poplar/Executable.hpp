#pragma once
#include <poplar/Engine.hpp>
