"""Stripes: an offset and a gain for each line of pixels, at any angle.

lines     says which pixels make up each line, and finds the angle
search    says which directions a sample may have them in
profile   sums each line robustly; the sums add over strips
estimate  tells stripes from scene in those sums
gains     says how far they follow the brightness
hidden    adds what lies in the scene's own directions
oblique   adds what only oblique stripes need
remove    runs these on a strip or a sample
"""
