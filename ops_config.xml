<?xml version="1.0" encoding="UTF-8"?>
<!-- The demo's domain. docs/configuration.md describes every element. -->
<root>
  <ops_config type="DefaultOPSConfigImpl">
    <domains>
      <element type="Domain">
        <domainID>FooDomain</domainID>
        <domainAddress>234.5.6.8</domainAddress>
        <!-- Loopback keeps all traffic on this machine. To reach others, give an address or a subnet of this host. -->
        <localInterface>127.0.0.1</localInterface>
        <topics>

          <!-- The least that a topic needs. It travels on the domain's address. -->
          <element type="Topic">
            <name>FooTopic1</name>
            <dataType>foopackage.FooData</dataType>
            <port>7000</port>
          </element>

          <!-- A multicast group of its own. -->
          <element type="Topic">
            <name>FooTopic2</name>
            <dataType>foopackage.FooData</dataType>
            <address>234.5.6.9</address>
            <port>7001</port>
          </element>

          <!-- Shares FooTopic2's socket, and sets its own sample limit and buffers. -->
          <element type="Topic">
            <name>FooTopic3</name>
            <dataType>foopackage.FooData</dataType>
            <transport>multicast</transport>
            <address>234.5.6.9</address>
            <port>7001</port>
            <sampleMaxSize>60000</sampleMaxSize>
            <inSocketBufferSize>1000000</inSocketBufferSize>
            <outSocketBufferSize>1000000</outSocketBufferSize>
          </element>

          <!-- Stock OPS cannot read the two topics below, so they keep off the ports above. -->

          <!-- MessagePack, which any language reads without the IDL. -->
          <element type="Topic">
            <name>FooPacked</name>
            <dataType>foopackage.FooData</dataType>
            <port>7002</port>
            <encoding>msgpack</encoding>
          </element>

          <!-- Every subscriber gets every sample, once and in order. -->
          <element type="Topic">
            <name>FooReliable</name>
            <dataType>foopackage.FooData</dataType>
            <port>7003</port>
            <delivery>reliable</delivery>
          </element>

        </topics>
      </element>
    </domains>
  </ops_config>
</root>
