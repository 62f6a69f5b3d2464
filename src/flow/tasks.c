#include "flow/tasks.h"

#include "rl/policy_task.h"

const TaskKind *task_kind_for(const Recipe *recipe) {
    if (recipe_is_flow(recipe)) {
        return recipe_is_reinforcement(recipe) ? &FLOW_POLICY_TASK : &FLOW_MATCHING_TASK;
    }
    return recipe_is_reinforcement(recipe) ? &POLICY_TASK : &SUPERVISED_TASK;
}
