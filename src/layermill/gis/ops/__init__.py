"""Operations between rasters and shapes: rasterize, polygonize, components, warp, registration."""
