/* The values that one stage of a graph computes for those after it. */
#include <string.h>

#include "manifests/expand/expander.h"

static sn_status give(const sn_expander *x, const sn_value *value, const char *name,
                      const cJSON *stage)
{
    const sn_function *function = x->draft->function;

    for (size_t i = 0; i < function->output_count; i++)
        if (!strcmp(function->outputs[i].name, name))
            return sn_expand_fail(x, stage, "hands over %s twice", name);
    return sn_draft_output(x->draft, name, value, x->err);
}

sn_status sn_expand_hand_over(const sn_value **value, const sn_frame *frame, const char *name,
                              const cJSON *stage)
{
    const sn_expander *x = frame->x;
    sn_value input = {
        .kind = SN_VALUE_INPUT, sn_frame_path(frame, name), (*value)->dtype, (*value)->rank};
    const cJSON *stages, *own;
    bool passed = false;

    SN_TRY(sn_expand_list(&stages, x, x->doc->root, "stages"));
    for (own = stages->child; own && !cJSON_Compare(own, stage, true); own = own->next)
        passed |= own == x->stage;
    if (!own || !own->next)
        return sn_expand_fail(x, stage, "must be one of \"stages\", and not the last");
    if (own == x->stage)
        return give(x, *value, input.name, stage);
    if (!x->stage || passed)
        return SN_OK;
    memcpy(input.shape, (*value)->shape, sizeof input.shape);
    return sn_expand_blame(x, stage, sn_draft_value(value, x->draft, &input, x->err));
}
