/* The driver floor: starts the driver, launches the kernel `nothing` of a cubin, and prints the
 * clock. */
#include <stdio.h>

#include "runtime/base/clock.h"
#include "runtime/device/device.h"

static sn_status launch(sn_device *device, sn_buf *cubin, const char *path, sn_error *err)
{
    sn_cu_launch one = {{1, 1, 1}, {1, 1, 1}};
    sn_cu_function *function;

    SN_TRY(sn_file_read(cubin, path, err));
    SN_TRY(sn_device_open(device, 0, err));
    SN_TRY(sn_device_enter(device, err));
    SN_TRY(sn_device_kernel(&function, device, (sn_span){cubin->data, cubin->size}, "nothing", 0,
                            err));
    SN_TRY(SN_CU(err, LaunchKernelEx, &one, function, NULL, NULL));
    return SN_CU(err, StreamSynchronize, NULL);
}

int main(int argc, char **argv)
{
    sn_device device = SN_DEVICE_INIT;
    sn_buf cubin = {0};
    sn_error err;
    sn_status st = launch(&device, &cubin, argv[argc - 1], &err);

    if (st)
        fprintf(stderr, "%s\n", err.message);
    else
        printf("{\"first\": %.6f}\n", sn_clock());
    sn_buf_free(&cubin);
    return st != SN_OK;
}
