#pragma once
#include <poplar/Device.hpp>
