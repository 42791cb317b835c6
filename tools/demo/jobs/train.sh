#!/bin/sh
# Trains a small neural network by backpropagation to tell points inside a circle from those outside it.
# It stops as soon as its accuracy on unseen points reaches SRATIO_RA, and reports that accuracy and its work.
results=$(LC_ALL=C awk -v required="${SRATIO_RA:-1}" '
    # Lehmer generator, so that every awk draws the same data.
    function draw() { seed = seed * 48271 % 2147483647; return seed / 1073741823.5 - 1 }
    function inside(x, y) { return x * x + y * y < 0.6 }
    function sigmoid(sum) { return 1 / (1 + exp(sum < -30 ? 30 : -sum)) }

    function forward(x, y,    unit, sum) {
        sum = output_bias
        for (unit = 0; unit < units; unit++) {
            hidden[unit] = sigmoid(x_weight[unit] * x + y_weight[unit] * y + bias[unit])
            sum += output_weight[unit] * hidden[unit]
        }
        return sigmoid(sum)
    }

    function learn(x, y, rate,    unit, step, share) {
        step = rate * (inside(x, y) - forward(x, y))
        output_bias += step
        for (unit = 0; unit < units; unit++) {
            share = step * output_weight[unit] * hidden[unit] * (1 - hidden[unit])
            output_weight[unit] += step * hidden[unit]
            x_weight[unit] += share * x
            y_weight[unit] += share * y
            bias[unit] += share
        }
    }

    BEGIN {
        seed = 1; units = 8; tests = 2000; epoch = 4000; most_samples = 400000
        for (unit = 0; unit < units; unit++) {
            x_weight[unit] = 2 * draw(); y_weight[unit] = 2 * draw(); bias[unit] = 2 * draw()
        }
        for (test = 0; test < tests; test++) { test_x[test] = draw(); test_y[test] = draw() }
        while (accuracy < required && samples < most_samples) {
            for (sample = 0; sample < epoch; sample++) learn(draw(), draw(), 0.3 / (1 + samples / 8000))
            samples += epoch
            for (right = test = 0; test < tests; test++)
                right += (forward(test_x[test], test_y[test]) > 0.5) == inside(test_x[test], test_y[test])
            accuracy = right / tests
        }
        printf "acc:%.4f,work:%dsamples", accuracy, samples
    }')
echo "$results"
sratio tag "$results"
