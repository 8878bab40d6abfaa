#include "runtime/device/card.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/device/driver.h"

sn_status sn_card_count(int *out, sn_error *err)
{
    *out = 0;
    SN_TRY(sn_driver_start(err));
    return SN_CU(err, DeviceGetCount, out);
}

static sn_status find(int *out, int ordinal, sn_error *err)
{
    int count;

    SN_TRY(sn_card_count(&count, err));
    if (ordinal < 0 || ordinal >= count)
        return sn_fail(err, SN_ERR_NO_DEVICE, "there is no card %d: this host has %d", ordinal,
                       count);
    return SN_CU(err, DeviceGet, out, ordinal);
}

sn_status sn_card_query(sn_card *out, int ordinal, sn_error *err)
{
    int major, minor;

    *out = (sn_card){.ordinal = ordinal};
    SN_TRY(find(&out->handle, ordinal, err));
    SN_TRY(SN_CU(err, DriverGetVersion, &out->driver));
    SN_TRY(SN_CU(err, DeviceGetName, out->name, sizeof out->name, out->handle));
    SN_TRY(SN_CU(err, DeviceTotalMem, &out->memory, out->handle));
    SN_TRY(SN_CU(err, DeviceGetAttribute, &out->sms, SN_CU_MULTIPROCESSOR_COUNT, out->handle));
    SN_TRY(SN_CU(err, DeviceGetAttribute, &major, SN_CU_CAPABILITY_MAJOR, out->handle));
    SN_TRY(SN_CU(err, DeviceGetAttribute, &minor, SN_CU_CAPABILITY_MINOR, out->handle));
    out->capability = major * 10 + minor;
    return SN_OK;
}

/* Dense 16-bit operations a clock of one multiprocessor's tensor cores, with f32 sums. */
static double operations_per_clock(int capability)
{
    switch (capability) {
    case 80:
        return 2048;
    case 90:
        return 4096;
    case 100:
    case 103:
        return 8192;
    default:
        return 1024;
    }
}

sn_status sn_card_limits(sn_limits *out, const sn_card *card, sn_error *err)
{
    int clock, memory_clock, bus; /* kHz, kHz and bits */

    SN_TRY(SN_CU(err, DeviceGetAttribute, &clock, SN_CU_CLOCK_RATE, card->handle));
    SN_TRY(SN_CU(err, DeviceGetAttribute, &memory_clock, SN_CU_MEMORY_CLOCK_RATE, card->handle));
    SN_TRY(SN_CU(err, DeviceGetAttribute, &bus, SN_CU_MEMORY_BUS_WIDTH, card->handle));
    out->flops = 1e3 * clock * card->sms * operations_per_clock(card->capability);
    out->bytes = 1e3 * memory_clock * 2 * bus / 8;
    return SN_OK;
}

sn_status sn_card_parse(int *out, const char *text, sn_error *err)
{
    size_t digits = strncmp(text, "cuda:", 5) != 0 ? 0 : strspn(text + 5, "0123456789");

    if (!strcmp(text, "cpu"))
        *out = SN_DEVICE_CPU;
    else if (!strcmp(text, "cuda"))
        *out = 0;
    else if (digits && digits < 5 && !text[5 + digits])
        *out = (int)strtol(text + 5, NULL, 10);
    else
        return sn_fail(err, SN_ERR_INVALID, "the device \"%s\" is not cpu, cuda or cuda:N", text);
    return SN_OK;
}
