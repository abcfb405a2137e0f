"""The paper's slim SAM, which corrects the colour mask."""
