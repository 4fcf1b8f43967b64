#pragma once
#include <popnn/Pooling.hpp>
