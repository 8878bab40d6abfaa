/* parse PARSER FILE...: prints a line for each file, with what the parser makes of it. */
#include <stdio.h>

#include "tests/fuzz/parsers.h"

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++) {
        sn_buf input = {0}, said = {0};

        if (sn_file_read(&input, argv[i], NULL))
            return 1;
        parse_with(&said, argv[1], (sn_span){input.data, input.size});
        fputs(said.data, stdout);
        fflush(stdout);
        sn_buf_free(&input);
        sn_buf_free(&said);
    }
    return 0;
}
