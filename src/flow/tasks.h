// The tasks of a model that draws images. `ingot eval` loads one with no units to train.
#pragma once

#include "train/task.h"

extern const TaskKind FLOW_MATCHING_TASK;
extern const TaskKind FLOW_POLICY_TASK;

// For a recipe of any task.
const TaskKind *task_kind_for(const Recipe *recipe);
