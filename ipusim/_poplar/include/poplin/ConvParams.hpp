#pragma once
#include <poplin/Convolution.hpp>
