"""The quadcopter row of Slutzky et al., with a control teacher and the students' own flights."""
