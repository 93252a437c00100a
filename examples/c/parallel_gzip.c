/* Compresses standard input to standard output in the gzip format, on every CPU.
 *
 *     parallel_gzip < FILE > FILE.gz
 *
 * Each block becomes one gzip member, and `gzip -d` concatenates members. A bounded, submit-ordered
 * completion queue restores the order of the blocks. It also blocks the producer while the output
 * stalls, so memory use does not depend on the size of the input. */
#include <bobbin.h>

#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

enum {
    BLOCK_SIZE = 256 * 1024,
    BLOCKS_PER_WORKER = 4,
    /* Adding 16 to the window size selects the gzip header and trailer. */
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    ZLIB_MEMORY_LEVEL = 8,
};

struct block {
    unsigned char *output;
    size_t input_size, output_size;
    unsigned char input[BLOCK_SIZE];
};

static void check_status(bobbin_status status) {
    if (status != BOBBIN_OK) errx(1, "%s: %s", bobbin_status_name(status), bobbin_last_error());
}

/* The task. On an error it fails with zlib's code. */
static void compress_block(void *arg) {
    struct block *block = arg;
    z_stream stream = {.next_in = block->input, .avail_in = (uInt)block->input_size};
    int result = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                              ZLIB_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    if (result == Z_OK) {
        stream.avail_out = (uInt)deflateBound(&stream, block->input_size);
        stream.next_out = block->output = malloc(stream.avail_out);
        result = block->output ? deflate(&stream, Z_FINISH) : Z_MEM_ERROR;
        block->output_size = stream.total_out;
        deflateEnd(&stream);
    }
    if (result != Z_STREAM_END) bobbin_task_fail(result);
}

/* The producer. An empty input yields one empty block, because a gzip file needs a member. */
static void submit_blocks(bobbin_pool *pool, bobbin_completions *queue) {
    bobbin_task_options options;
    bobbin_task_options_init(&options, sizeof options);
    options.completions = queue;
    do {
        struct block *block = malloc(sizeof *block);
        if (!block) err(1, "cannot allocate a block");
        block->input_size = fread(block->input, 1, BLOCK_SIZE, stdin);
        if (ferror(stdin)) err(1, "cannot read standard input");
        /* Waits for the consumer while the queue is full. */
        check_status(bobbin_submit(pool, compress_block, block, &options, NULL));
    } while (!feof(stdin));
    check_status(bobbin_completions_close(queue));
}

/* The consumer. It returns when the queue is closed and every block has been written. */
static void *write_blocks(void *queue) {
    while (true) {
        void *arg;
        bobbin_status final_status;
        int32_t code;
        bobbin_status status =
            bobbin_completions_next(queue, BOBBIN_FOREVER, &arg, &final_status, &code);
        if (status == BOBBIN_ERR_SHUTDOWN) return NULL;
        check_status(status);
        if (final_status != BOBBIN_OK) errx(1, "cannot compress a block: %s", zError(code));

        struct block *block = arg;
        if (fwrite(block->output, block->output_size, 1, stdout) != 1 || fflush(stdout) != 0)
            err(1, "cannot write standard output");
        free(block->output);
        free(block);
    }
}

int main(int argc, char **argv) {
    if (argc != 1) errx(2, "usage: %s < FILE > FILE.gz", argv[0]);
    bobbin_pool *pool;
    check_status(bobbin_pool_new(NULL, &pool));
    bobbin_stats stats;
    check_status(bobbin_pool_stats(pool, &stats, sizeof stats));
    bobbin_completions *queue;
    check_status(bobbin_completions_new_bounded((size_t)stats.max_threads * BLOCKS_PER_WORKER,
                                                BOBBIN_ORDER_SUBMIT, &queue));

    pthread_t consumer;
    if (pthread_create(&consumer, NULL, write_blocks, queue) != 0)
        errx(1, "cannot start the consumer thread");
    submit_blocks(pool, queue);
    pthread_join(consumer, NULL);

    bobbin_completions_free(queue);
    bobbin_pool_free(pool);
    return 0;
}
