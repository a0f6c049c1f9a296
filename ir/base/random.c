#include "ir/base/random.h"

#include <math.h>

double random_normal(Random *random) {
    double radius = sqrt(-2 * log(1 - random_unit(random)));
    return radius * cos(2 * M_PI * random_unit(random));
}

int random_weighted(Random *random, const double *weights, int count) {
    double total = 0;
    for (int i = 0; i < count; i++)
        total += weights[i];
    double left = random_unit(random) * total;
    int drawn = -1;
    for (int i = 0; i < count && left >= 0; i++) {
        if (weights[i] > 0)
            drawn = i;
        left -= weights[i];
    }
    return drawn;
}
