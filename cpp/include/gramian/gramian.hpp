// gramian: least squares by the normal equation. This header gathers the whole API.
#pragma once

#include "gramian/accumulator.hpp"
#include "gramian/columns.hpp"
#include "gramian/compressed.hpp"
#include "gramian/diagnostics.hpp"
#include "gramian/errors.hpp"
#include "gramian/execution.hpp"
#include "gramian/fits.hpp"
#include "gramian/groups.hpp"
#include "gramian/inference.hpp"
#include "gramian/keys.hpp"
#include "gramian/path.hpp"
#include "gramian/predict.hpp"
#include "gramian/robust.hpp"
#include "gramian/rolling.hpp"
#include "gramian/solve.hpp"
#include "gramian/view.hpp"
