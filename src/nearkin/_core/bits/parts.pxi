# Boolean rows, searched by counting bits.
