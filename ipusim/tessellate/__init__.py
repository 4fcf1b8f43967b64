"""Arrays that live on tiles, with the interface of TessellateIPU."""
