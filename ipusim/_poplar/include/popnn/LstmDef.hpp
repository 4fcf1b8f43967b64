#pragma once
#include <popnn/Lstm.hpp>
