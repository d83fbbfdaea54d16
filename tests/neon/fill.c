/* The sampling loops without Python, for an emulator. test_neon.py builds and runs this.

   It reads jobs until its input ends: ten 64-bit numbers and a table each. For each job it writes
   the array. */
#include <stdio.h>
#include <stdlib.h>

#include "sets.h"

int main(void) {
    if (strcmp(choose_instruction_set("avx512"), "neon") != 0) return 1;
    struct {
        uint64_t key, count, stream, first, width, item_size, kind, fraction_bits, repeat, bytes;
    } in;
    while (fread(&in, sizeof in, 1, stdin) == 1) {
        uint32_t *table = malloc(in.bytes);
        char *out = malloc(in.count * in.item_size);
        if (fread(table, 1, in.bytes, stdin) != in.bytes) return 2;
        Runs runs = {in.repeat, in.bytes / sizeof *table / TABLE_ROWS(in.item_size, in.kind)};
        Job job = {out,          in.count, in.stream,        in.first, in.width,
                   in.item_size, in.kind,  in.fraction_bits, table,    runs};
        if (!is_supported(&job)) return 3;
        FILLS[instruction_set](&job, in.key, 0, job.count);
        fwrite(out, in.item_size, in.count, stdout);
        free(table);
        free(out);
    }
    return 0;
}
