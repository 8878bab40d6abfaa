/* libFuzzer's entry. SN_PARSER names the parser. */
#include <stdlib.h>

#include "tests/fuzz/parsers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sn_buf said = {0};

    parse_with(&said, getenv("SN_PARSER"), (sn_span){data, size});
    sn_buf_free(&said);
    return 0;
}
