/* Launches of a `cuda` op's own kernel: its inputs, then its outputs, then its integers. */
#include "builders/compiler/kind.h"
#include "runtime/graph/op.h"

static sn_status summarise(sn_job_summary *out, const sn_lowering *l, const sn_job *job)
{
    const char *entry = sn_node_text(job->node, "entry");

    if (sn_node_number(job->node, "shared") > l->chip->shared)
        return sn_fail(l->err, SN_ERR_UNSUPPORTED,
                       "the kernel %s asks for %g bytes of shared memory, and %s has %d", entry,
                       sn_node_number(job->node, "shared"), l->chip->target, l->chip->shared);
    *out = (sn_job_summary){job->node->outputs[0]->name, entry, entry, "1", "0"};
    return SN_OK;
}

static void write_foreign(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const cJSON *attributes = job->node->attributes, *item;

    (void)tile;
    for (size_t i = 0; i < job->read_count; i++)
        sn_unit_pointer(unit, job->reads[i]);
    for (size_t i = 0; i < job->write_count; i++)
        sn_unit_pointer(unit, job->writes[i]);
    cJSON_ArrayForEach (item, sn_json_get(attributes, "args"))
        sn_unit_integer(unit, "i32", item->valuestring);
    for (int i = 0; i < 3; i++) {
        unit->grid[i] = cJSON_GetArrayItem(sn_json_get(attributes, "grid"), i)->valuestring;
        unit->block[i] = cJSON_GetArrayItem(sn_json_get(attributes, "block"), i)->valueint;
    }
    unit->shared = (int)sn_node_number(job->node, "shared");
}

const sn_job_kind sn_job_foreign = {"cuda", summarise, .write = write_foreign};
