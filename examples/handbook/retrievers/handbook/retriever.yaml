top: 3
