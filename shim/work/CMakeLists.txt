hbmshim_layer(hbmshim_work
  SOURCES captures.cpp context.cpp contexts.cpp deferred_frees.cpp fence_timeline.cpp pause.cpp unseen_work.cpp
  USES hbmshim_pool)
