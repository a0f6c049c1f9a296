"""An SRGAN generator in Keras, on one image: srgan.py SCALE [SEED]."""

import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers

keras.utils.set_random_seed(int(sys.argv[2]) if sys.argv[2:] else 0)


def activation(x):
    return layers.PReLU(keras.initializers.Constant(0.25), shared_axes=[1, 2])(x)


def normalized(x):
    return layers.BatchNormalization()(layers.Conv2D(16, 3, padding="same")(x))


image = keras.Input((12, 12, 3))
x = first = activation(layers.Conv2D(16, 9, padding="same", name="head")(image))
for _ in range(3):
    x = x + normalized(activation(normalized(x)))
x = layers.Conv2D(64, 3, padding="same")(first + normalized(x))
x = activation(layers.Lambda(lambda x: tf.nn.depth_to_space(x, 2))(x))
generator = keras.Model(image, layers.Conv2D(3, 9, padding="same", name="tail")(x))
generator.compile(jit_compile=True)
pixels = np.random.uniform(-1, 1, (1, 12, 12, 3)) * float(sys.argv[1])
print(np.isfinite(generator.predict(pixels.astype(np.float32), verbose=0)).mean(), "are finite")
