/* Encodes a PPM image as JPEG XL, with libjxl's parallel runner implemented on loop slots.
 *
 *     jxl_encode INPUT.ppm OUTPUT.jxl THREAD_COUNT
 *
 * libjxl allocates scratch memory per thread ID, so no two concurrent calls may have the same ID.
 * A loop slot provides that guarantee. A THREAD_COUNT of 0 selects libjxl's single-threaded
 * runner instead. Prints the number of slots that were used. */
#include <bobbin.h>

#include <err.h>
#include <jxl/encode.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_SLOT_COUNT = 256, CHANNEL_COUNT = 3 };

struct runner {
    bobbin_pool *pool;
    int32_t slot_count;
    bool slot_used[MAX_SLOT_COUNT];
};

struct loop {
    struct runner *runner;
    JxlParallelRunFunction function;
    void *opaque;
};

struct image {
    uint32_t width, height;
    size_t byte_count;
    uint8_t *pixels;
};

static void run_chunk(void *arg, int32_t slot, size_t begin, size_t end) {
    struct loop *loop = arg;
    loop->runner->slot_used[slot] = true; /* exclusive to this slot, so it needs no lock */
    for (size_t index = begin; index < end; index++)
        loop->function(loop->opaque, (uint32_t)index, (size_t)slot);
}

/* Implements JxlParallelRunner. */
static JxlParallelRetCode run_parallel(void *arg, void *opaque, JxlParallelRunInit initialize,
                                       JxlParallelRunFunction function, uint32_t begin,
                                       uint32_t end) {
    struct runner *runner = arg;
    JxlParallelRetCode code = initialize(opaque, (size_t)runner->slot_count);
    if (code != 0) return code;
    struct loop loop = {runner, function, opaque};
    bobbin_status status = bobbin_parallel_for_slots(runner->pool, begin, end, 1,
                                                     runner->slot_count, run_chunk, &loop);
    return status == BOBBIN_OK ? 0 : JXL_PARALLEL_RET_RUNNER_ERROR;
}

static struct image read_image(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) err(1, "%s", path);
    struct image image;
    int max_value;
    if (fscanf(file, "P6 %5u %5u %3d%*c", &image.width, &image.height, &max_value) != 3 ||
        max_value != 255 || image.width == 0 || image.height == 0)
        errx(1, "%s is not an 8-bit binary PPM image", path);
    image.byte_count = (size_t)image.width * image.height * CHANNEL_COUNT;
    if (!(image.pixels = malloc(image.byte_count))) err(1, "malloc");
    if (fread(image.pixels, 1, image.byte_count, file) != image.byte_count)
        errx(1, "%s has fewer than %zu bytes of pixel data", path, image.byte_count);
    fclose(file);
    return image;
}

static void check_encoder_status(JxlEncoderStatus status, const char *operation) {
    if (status != JXL_ENC_SUCCESS) errx(1, "libjxl could not %s", operation);
}

static void add_image(JxlEncoder *encoder, const struct image *image) {
    JxlBasicInfo info;
    JxlEncoderInitBasicInfo(&info);
    info.xsize = image->width;
    info.ysize = image->height;
    check_encoder_status(JxlEncoderSetBasicInfo(encoder, &info), "set the image size");

    JxlColorEncoding encoding;
    JxlColorEncodingSetToSRGB(&encoding, JXL_FALSE);
    check_encoder_status(JxlEncoderSetColorEncoding(encoder, &encoding), "set the colour space");

    JxlEncoderFrameSettings *settings = JxlEncoderFrameSettingsCreate(encoder, NULL);
    JxlPixelFormat format = {CHANNEL_COUNT, JXL_TYPE_UINT8, JXL_NATIVE_ENDIAN, 0};
    check_encoder_status(
        JxlEncoderAddImageFrame(settings, &format, image->pixels, image->byte_count),
        "add the frame");
    JxlEncoderCloseInput(encoder);
}

static void write_output(JxlEncoder *encoder, const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file) err(1, "%s", path);
    JxlEncoderStatus status;
    do {
        uint8_t buffer[65536], *cursor = buffer;
        size_t available = sizeof buffer;
        status = JxlEncoderProcessOutput(encoder, &cursor, &available);
        size_t length = sizeof buffer - available;
        if (fwrite(buffer, 1, length, file) != length) err(1, "%s", path);
    } while (status == JXL_ENC_NEED_MORE_OUTPUT);
    check_encoder_status(status, "encode the image");
    if (fclose(file) != 0) err(1, "%s", path);
}

int main(int argc, char **argv) {
    char *suffix = NULL;
    long thread_count = argc == 4 ? strtol(argv[3], &suffix, 10) : -1;
    if (thread_count < 0 || thread_count > MAX_SLOT_COUNT || *suffix)
        errx(2, "usage: jxl_encode INPUT.ppm OUTPUT.jxl THREAD_COUNT (0 to %d)", MAX_SLOT_COUNT);
    struct image image = read_image(argv[1]);
    JxlEncoder *encoder = JxlEncoderCreate(NULL);
    if (!encoder) errx(1, "libjxl could not create an encoder");

    struct runner runner = {.slot_count = (int32_t)thread_count};
    if (thread_count > 0) {
        bobbin_config config;
        bobbin_config_init(&config, sizeof config);
        config.max_threads = runner.slot_count;
        if (bobbin_pool_new(&config, &runner.pool) != BOBBIN_OK) errx(1, "%s", bobbin_last_error());
        check_encoder_status(JxlEncoderSetParallelRunner(encoder, run_parallel, &runner),
                             "set the parallel runner");
    }
    add_image(encoder, &image);
    write_output(encoder, argv[2]);

    int used_count = 0;
    for (int slot = 0; slot < MAX_SLOT_COUNT; slot++) used_count += runner.slot_used[slot];
    printf("slots used: %d\n", used_count);
    JxlEncoderDestroy(encoder);
    bobbin_pool_free(runner.pool);
    free(image.pixels);
    return 0;
}
