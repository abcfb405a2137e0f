"""Five minutes on Massachusetts' training scene: python -m benchmarks.buildings.fine_tuning [LABELS]

With a number, only so many labels, drawn at random, are given.
"""

import sys
import time

from benchmarks.buildings.accuracy import files, show, tally
from benchmarks.measuring import target
from layermill import buildings
from layermill.gis.vector.reader import read_vector

if __name__ == "__main__":
    image, truth = files("massachusetts/22978945_15")
    labels = read_vector(truth).sample(int(sys.argv[1]), random_state=0) if sys.argv[1:] else truth
    started = time.process_time()
    model = buildings.train(image, labels=labels, minutes=5)
    print(f"{model.summary()['steps']} steps in {time.process_time() - started:.0f} s of CPU")
    before, after = (
        show(name, tally("massachusetts/23429155_15", m)) for name, m in (("shipped", None), ("tuned", model))
    )
    target("F1 gained on the test scene", after["f1"] - before["f1"], at_least=0.05)
    target("IoU gained on the test scene", after["iou"] - before["iou"], at_least=0.05)
