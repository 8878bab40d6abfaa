#include "runtime/base/target.h"

#include <stdlib.h>
#include <string.h>

bool sn_target_parse(sn_target *out, const char *name)
{
    size_t digits = strncmp(name, "sm_", 3) != 0 ? 0 : strspn(name + 3, "0123456789");
    const char *suffix;

    if (digits < 2 || digits > 3 || name[3] == '0')
        return false;
    suffix = name + 3 + digits;
    *out = (sn_target){(int)strtol(name + 3, NULL, 10), *suffix};
    return !*suffix || !strcmp(suffix, "a") || !strcmp(suffix, "f");
}

int sn_target_fit(sn_target target, int capability)
{
    if (target.capability / 10 != capability / 10 || target.capability > capability)
        return 0;
    if (target.suffix == 'a' && target.capability != capability)
        return 0;
    return target.capability * 3 + (target.suffix == 'a' ? 2 : target.suffix == 'f');
}
