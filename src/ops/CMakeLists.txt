file(GLOB sources CONFIGURE_DEPENDS */*.c)
target_sources(ptxgen_objects PRIVATE ${sources})
