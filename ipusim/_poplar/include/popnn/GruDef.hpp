#pragma once
#include <popnn/Gru.hpp>
