/* Memory that a caller keeps results in. */
#include "runtime/base/dtype.h"
#include "runtime/engine/engine.h"

sn_status sn_engine_allocate(sn_tensor *tensor, sn_engine *engine, sn_error *err)
{
    sn_block block;
    sn_status st;

    if (!sn_tensor_is_sound(tensor))
        return sn_fail(err, SN_ERR_INVALID, "a tensor has an impossible dtype or shape");
    if (!(tensor->on_device = engine->device.context != NULL) && sn_dtype_is_float(tensor->dtype))
        tensor->dtype = SN_F32;
    SN_TRY(sn_device_enter(&engine->device, err));
    st =
        sn_device_alloc(&block, &engine->device, sn_tensor_bytes(tensor), "a caller's tensor", err);
    sn_device_leave(&engine->device);
    tensor->data = block.data;
    return st;
}

void sn_engine_release(sn_tensor *tensor, sn_engine *engine)
{
    bool entered;

    if (!tensor || !tensor->data)
        return;
    entered = !sn_device_enter(&engine->device, NULL);
    sn_device_free(&engine->device, &(sn_block){tensor->data, sn_tensor_bytes(tensor)});
    if (entered)
        sn_device_leave(&engine->device);
    tensor->data = NULL;
}
