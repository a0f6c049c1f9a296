"""Steps of training a small Keras model, and a function with a loop and a variable."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

keras.utils.set_random_seed(0)
image = keras.Input((8, 8, 3))
x = layers.Conv2D(4, 2)(image)
x = layers.AveragePooling2D(2)(layers.Conv2D(8, 3, 2, "same", activation="relu")(x))
x = layers.LayerNormalization()(layers.Reshape((-1, 8))(x))
x = layers.GlobalAveragePooling1D()(layers.MultiHeadAttention(2, 4)(x, x))
model = keras.Model(image, layers.Dense(2, activation="tanh")(x))
model.compile(keras.optimizers.Adam(), "mse", jit_compile=True)
for _ in range(2):
    print("loss", model.train_on_batch(np.random.rand(4, 8, 8, 3), np.random.rand(4, 2)))

total = tf.Variable(tf.zeros(5))


@tf.function(jit_compile=True)
def accumulate(x):
    for _ in tf.range(3):
        total.assign_add(tf.exp(x) / 3)
    return tf.tanh(total) if x[0] > 0 else -total


print(accumulate(tf.linspace(0.1, 0.9, 5)))
