/* Draws the Mandelbrot set with bobbin_parallel_for.
 *
 *     mandelbrot IMAGE.ppm [WIDTH]
 *
 * Rows that intersect the set take 100 times as long as rows at the border. The loop assigns rows
 * dynamically, so the program needs no load balancing of its own. */
#include <bobbin.h>

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_ITERATIONS = 500, MAX_WIDTH = 16384 };

static const double LEFT = -2.2, SPAN = 3.2, ESCAPE_RADIUS = 16;

struct pixel {
    uint8_t red, green, blue;
};

struct image {
    size_t width, height;
    struct pixel *pixels;
};

/* Returns black inside the set, and otherwise a blue-to-gold gradient by escape time. */
static struct pixel compute_colour(double c_real, double c_imaginary) {
    double real = 0, imaginary = 0;
    for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        double next_real = real * real - imaginary * imaginary + c_real;
        imaginary = 2 * real * imaginary + c_imaginary;
        real = next_real;
        double squared_norm = real * real + imaginary * imaginary;
        if (squared_norm > ESCAPE_RADIUS * ESCAPE_RADIUS) {
            double smooth_iterations = fmax(0, iteration + 3 - log2(log(squared_norm)));
            double intensity = 1 - exp(-smooth_iterations / 22);
            return (struct pixel){(uint8_t)(255 * pow(intensity, 1.6)), (uint8_t)(225 * intensity),
                                  (uint8_t)(40 + 130 * sin(intensity * 2.7))};
        }
    }
    return (struct pixel){0, 0, 0};
}

/* Draws rows [begin, end). Chunks are disjoint, so the pixels need no lock. */
static void draw_rows(void *arg, size_t begin, size_t end) {
    struct image *image = arg;
    double pixel_size = SPAN / (double)image->width;
    for (size_t row = begin; row < end; row++) {
        double imaginary = ((double)row + 0.5 - (double)image->height / 2) * pixel_size;
        for (size_t column = 0; column < image->width; column++)
            image->pixels[row * image->width + column] =
                compute_colour(LEFT + ((double)column + 0.5) * pixel_size, imaginary);
    }
}

static void save_image(const struct image *image, const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file) err(1, "%s", path);
    fprintf(file, "P6\n%zu %zu\n255\n", image->width, image->height);
    size_t pixel_count = image->width * image->height;
    if (fwrite(image->pixels, sizeof(struct pixel), pixel_count, file) != pixel_count ||
        fclose(file) != 0)
        err(1, "%s", path);
}

int main(int argc, char **argv) {
    long width = argc == 3 ? atol(argv[2]) : 1200;
    if (argc < 2 || argc > 3 || width < 2 || width > MAX_WIDTH)
        errx(2, "usage: mandelbrot IMAGE.ppm [WIDTH], with a width from 2 to %d", MAX_WIDTH);
    struct image image = {.width = (size_t)width, .height = (size_t)width * 3 / 4};
    image.pixels = malloc(image.width * image.height * sizeof(struct pixel));
    if (!image.pixels) err(1, "malloc");

    bobbin_pool *pool;
    if (bobbin_pool_new(NULL, &pool) != BOBBIN_OK ||
        bobbin_parallel_for(pool, 0, image.height, 0, draw_rows, &image) != BOBBIN_OK)
        errx(1, "%s", bobbin_last_error());
    bobbin_pool_free(pool);

    save_image(&image, argv[1]);
    free(image.pixels);
    return 0;
}
