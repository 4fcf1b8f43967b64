#pragma once
#include <popops/Expr.hpp>
