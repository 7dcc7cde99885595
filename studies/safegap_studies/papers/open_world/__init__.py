"""Tool use in a changed world (Lv, Wu, Zhu, Cheng and Guo), and whether PAFT mends the loss."""
